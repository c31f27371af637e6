"""Cross-validate a classifier on ProteinBERT embeddings, from a DataFrame. It needs pandas.

usage: python examples/sklearn_pipeline.py [WEIGHTS|seeded]
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import proteinbert_pytorch as pb

weights = sys.argv[1] if len(sys.argv) > 1 else None
table = pd.read_csv(Path(__file__).with_name("synthetic_labelled.csv"))

pipeline = make_pipeline(
    pb.EmbeddingTransformer(weights, mean_pool=True),
    StandardScaler(),
    LogisticRegression(max_iter=1000),
)
scores = cross_val_score(pipeline, table[["sequence"]], table["label"], cv=3, scoring="roc_auc")
print(f"AUC: {scores.mean():.3f}")
