"""What every other package uses: observations, checks of arguments and memory, progress and errors."""
