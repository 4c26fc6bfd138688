"""Tables coming in, and files going out."""
