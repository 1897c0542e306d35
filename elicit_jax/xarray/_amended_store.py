"""A Zarr store in which some documents of metadata read differently. Nothing is written."""

import json
from typing import Any

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore


class AmendedStore(WrapperStore[LocalStore]):
    def __init__(self, store: LocalStore) -> None:
        super().__init__(store)
        self.documents: dict[str, Any] = {}

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key in self.documents:
            return prototype.buffer.from_bytes(json.dumps(self.documents[key]).encode())
        return await super().get(key, prototype, byte_range)
