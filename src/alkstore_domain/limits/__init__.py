"""What holds jobs back: concurrency keys, rate limits, pauses and throttles."""
