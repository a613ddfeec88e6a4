"""Model APIs behind one small protocol. Knows nothing of trials, states or stores."""
