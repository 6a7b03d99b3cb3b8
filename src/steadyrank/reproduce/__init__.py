"""The experiments of Elsener and van de Geer's paper, and those that it left out."""
