"""Array maths with no knowledge of annotations or models."""
