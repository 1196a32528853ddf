"""A server whose protocol has one call, to infer. Its tensors can be learned only by trying them."""

from urllib.parse import quote

from modelpact.contract.signature import Signature
from modelpact.protocols.server import RequestRejectedError
from modelpact.protocols.session import Session


class Undescribed:
    def __init__(self, session: Session, path: str, *parts: str) -> None:
        self._session = session
        self._path = path.format(*(quote(part, safe="") for part in parts))

    async def metadata(self) -> Signature:
        raise RequestRejectedError("its protocol has no such call, so only inference can check the tensors")

    async def config(self, member: str | None = None) -> None:
        return None

    async def statistics(self, member: str | None = None) -> None:
        return None

    async def close(self) -> None:
        await self._session.close()
