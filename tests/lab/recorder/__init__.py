"""Records what real kubelets decide about directed and random pods."""
