"""Speed as ratios in one run. A suite is a module here with a `jobs(setup)` generator."""
