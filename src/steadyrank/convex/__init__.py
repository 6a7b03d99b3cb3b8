"""The exact level: each call solves its formula as written and certifies the answer."""
