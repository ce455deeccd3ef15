"""The commands. Each imports torch only once Hydra has accepted its options."""
