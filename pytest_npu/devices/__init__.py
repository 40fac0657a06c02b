"""Boards, live or recorded."""
