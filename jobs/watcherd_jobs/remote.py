"""The spark-submit script in cluster mode. Spark has put the parcel in the working folder."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from watcherd.contract import parcel
from watcherd.contract.access import VARIABLE
from watcherd.contract.enrich import JoinSpec
from watcherd.contract.places import Place
from watcherd.contract.spec import Spec
from watcherd_jobs.main import main
from watcherd_jobs.spark.session import start_session


def run() -> int:
    # The key is a Spark property. YARN also fails a driver that starts no session.
    spark = start_session("watcherd")
    key = spark.sparkContext.getConf().get(parcel.KEY_PROPERTY, "")
    try:
        with (
            parcel.unseal(Path(parcel.FILE).read_bytes(), key) as members,
            TemporaryDirectory(prefix="watcherd-") as folder,
        ):
            os.environ[VARIABLE] = members.read(parcel.CREDENTIALS).decode()
            spec_file = Path(folder, parcel.SPEC)
            spec_file.write_bytes(_unpacked(members, folder).model_dump_json().encode())
            return main(str(spec_file))
    finally:
        spark.stop()


def _unpacked(members: ZipFile, folder: str) -> Spec:
    """Extracts the joined files into the folder, and returns the spec that points at them there."""

    def moved(join: JoinSpec) -> JoinSpec:
        if (member := parcel.member_for(join)) is None:
            return join
        place = Place.local(members.extract(member, folder))
        return join.model_copy(update={"dataset": place})

    spec = Spec.model_validate_json(members.read(parcel.SPEC))
    enrich = {
        name: process.model_copy(update={"joins": tuple(map(moved, process.joins))})
        for name, process in spec.app.enrich.items()
    }
    return spec.model_copy(update={"app": spec.app.model_copy(update={"enrich": enrich})})


if __name__ == "__main__":
    sys.exit(run())
