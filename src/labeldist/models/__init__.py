"""scikit-learn estimators that predict label distributions."""
