"""Reads test cases and assertions as promptfoo writes them. scorers/promptfoo.py applies the assertions."""
