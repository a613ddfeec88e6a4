"""Speed and size as ratios, each with both sides measured in the same run. See docs/performance.md."""
