"""Built-in features. Each uses only what any plugin can."""
