"""The Raspberry Pi's bundle: a program as a TFLite file."""
