"""The agent on real kubelets: how right it makes numafit, how soon, and at what cost."""
