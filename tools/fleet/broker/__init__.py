"""A mosquitto set-up for a fleet: its certificates, logins and settings."""
