"""`watch`: records the conversations of a long-lived agent, on a system that is never reset."""
