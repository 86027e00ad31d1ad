"""Bradley-Terry scores of a CSV file by evalica, without intervals."""

import sys

import evalica
import pandas as pd

votes = pd.read_csv(sys.argv[1], dtype=str)
winners = votes["winner"].map({"left": evalica.Winner.X, "right": evalica.Winner.Y})
evalica.bradley_terry(votes["left"], votes["right"], winners).scores.to_csv(sys.stdout)
