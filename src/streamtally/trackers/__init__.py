"""What a monitor keeps of a stream, and how each such thing is reported."""
