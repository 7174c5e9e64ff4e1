"""Kafka: its settings, its brokers, and a topic as a source."""
