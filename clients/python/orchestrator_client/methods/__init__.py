"""The client's methods, by subject. Each is written once and appears on both `Client` and `AsyncClient`.

To add one, write an `async def` under `@call`, or under `@iterator` a method that returns `self._list(...)` or
`self._download(...)`. It may await other methods and `self._connection`, and nothing else.
"""
