"""What every layer shares: array types, statuses, a bank's storage, checked jobs, locks and guards.

It uses nothing else in cholup.
"""
