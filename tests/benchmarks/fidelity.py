"""Held-out fidelity to a neural network: TREPAN beside CART with as many tests, over five seeds.

python tests/benchmarks/fidelity.py
"""

import warnings

import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

DATA = {"breast cancer": load_breast_cancer, "wine": load_wine, "digits": load_digits, "iris": load_iris}


def one_seed(X, y, seed):
    train, test, labels, _ = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    network = MLPClassifier((32,), max_iter=600, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        oracle = make_pipeline(StandardScaler(), network).fit(train, labels)
    trepan = bw.TrepanClassifier(oracle, random_state=seed).fit(train)
    cart = DecisionTreeClassifier(max_leaf_nodes=trepan.n_nodes_ + 1, random_state=seed)
    cart.fit(train, oracle.predict(train))
    return {
        "TREPAN tests": trepan.n_nodes_,
        "CART tests": cart.get_n_leaves() - 1,
        "TREPAN": trepan.fidelity(test),
        "CART": cart.score(test, oracle.predict(test)),
    }


def main():
    runs = pd.DataFrame(
        {"data": name, **one_seed(*load(return_X_y=True), seed)}
        for name, load in DATA.items()
        for seed in range(5)
    )
    print(runs.groupby("data", sort=False).agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main()
