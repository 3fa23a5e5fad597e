"""What every remedy is given, and what it gives back."""
