"""Runs operations and procedures, blocking or from asyncio. It knows no feature."""
