"""Works out `nodePools` from what the kubelets say of themselves."""
