"""Large models: minibatch training, self-tuning decay and Kronecker-factored curvature."""
