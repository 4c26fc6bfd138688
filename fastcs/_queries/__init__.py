"""What a query means, whether Python or compiled code asks it."""
