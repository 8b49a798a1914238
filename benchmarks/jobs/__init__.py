"""Real Jobs on real kubelets: the pods that are refused, and those that are kept out."""
