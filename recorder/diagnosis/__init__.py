"""Says why a trial failed, from its events, its discrepancies and its task's reference. Pure.

No analysis may name a domain's tools, fields or phrases: each must work on any team's system.
"""
