import pytest

from watcherd.feeds.fingerprints import manifest_fingerprint
from watcherd.feeds.manifests import MAX_MANIFEST_BYTES, Entry, ManifestError, parse_manifest

MANIFEST = """Datafeed-Manifest-Version: 1.0
Lookup-Files: 1
Data-Files: 2
Total-Records: 1230

Lookup-File: acme_2026-03-01-lookup_data.tar.gz
MD5-Digest: 0123456789abcdef0123456789abcdef
File-Size: 3100000

Data-File: 01-acme_2026-03-01.tsv.gz
MD5-Digest: fedcba9876543210fedcba9876543210
File-Size: 150000
Record-Count: 1200

Data-File: 02-acme_2026-03-01.tsv.gz
MD5-Digest: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
File-Size: 4000
Record-Count: 30
"""
WHOLE = parse_manifest(MANIFEST.encode())


def test_a_manifest_lists_its_files():
    assert WHOLE.records == 1230
    assert [entry.size for entry in WHOLE.lookup_files] == [3_100_000]
    assert WHOLE.data_files[1] == Entry("02-acme_2026-03-01.tsv.gz", 4000, "a" * 32, 30)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\n "),
        MANIFEST.replace("\n\n", "\n"),
        MANIFEST.replace(": ", " :\t"),
        MANIFEST.rstrip(),
        "\ufeff" + MANIFEST.partition("\n")[2],
        "--\n" + MANIFEST + "Sent-By: Adobe\n",
        MANIFEST.lower(),
        MANIFEST.replace("Digest: 0123", "Digest: 123"),
        MANIFEST.replace("fedcba", "FEDCBA"),
        "\n\n".join(MANIFEST.split("\n\n")[n] for n in (0, 3, 2, 1)),
    ],
)
def test_layout_changes_nothing(text):
    assert parse_manifest(text.encode()) == WHOLE


def test_zero_counts_are_an_empty_period():
    manifest = parse_manifest(b"Lookup-Files: 0\nData-Files: 0\nTotal-Records: 0")
    assert (manifest.data_files, manifest.records) == ((), 0)


def test_no_cut_reads_as_a_smaller_delivery():
    for length in range(len(MANIFEST)):
        try:
            cut = parse_manifest(MANIFEST[:length].encode())
        except ManifestError:
            continue
        # Cut inside the last size, it waits for a file of a size that never comes.
        is_last_size_cut = cut.data_files[-1].size in (4, 40, 400)
        assert is_last_size_cut or manifest_fingerprint(cut) == manifest_fingerprint(WHOLE)
        assert (len(cut.data_files), cut.records) == (2, 1230)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Data-Files: 2", "Data-Files: 1", "gives Data-Files as 1, but lists 2"),
        ("Lookup-Files: 1", "Lookup-Files: 2", "gives Lookup-Files as 2, but lists 1"),
        ("File-Size: 4000", "File-Size: -4", "'-4', which is not a number"),
        ("File-Size: 4000", "File-Size: " + "9" * 5000, "not a number"),
        ("a" * 32, "a" * 16, "no MD5-Digest"),
        ("a" * 32, "a" * 33, "no MD5-Digest"),
        ("02-acme", "01-acme", "same Data-File twice"),
        (MANIFEST, MANIFEST * 2, "repeats Lookup-Files on line 20"),
        (MANIFEST, "<html>Forbidden</html>", "has no Data-Files line"),
        (MANIFEST, "", "is empty"),
        (MANIFEST, MANIFEST + " " * MAX_MANIFEST_BYTES, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_manifest_that_contradicts_itself_is_refused(old, new, cause):
    with pytest.raises(ManifestError, match=cause):
        parse_manifest(MANIFEST.replace(old, new).encode())


@pytest.mark.parametrize("name", ["../x.gz", "/etc/passwd", "..", r"..\x", "s3://b/x", "a\0b", ""])
def test_a_name_cannot_leave_the_folder(name):
    with pytest.raises(ManifestError, match="not a file in the feed's folder"):
        parse_manifest(MANIFEST.replace("02-acme_2026-03-01.tsv.gz", name).encode())


def test_other_content_has_another_fingerprint():
    resent = parse_manifest(MANIFEST.replace("a" * 32, "b" * 32).encode())
    assert manifest_fingerprint(resent) != manifest_fingerprint(WHOLE)


def test_a_wrong_count_is_left_for_the_loader_to_name():
    manifest = parse_manifest(MANIFEST.replace("Records: 1230", "Records: 1200").encode())
    assert (manifest.records, sum(one.records for one in manifest.data_files)) == (1200, 1230)


def test_a_cut_inside_the_last_count_is_not_a_wrong_count():
    whole = "Lookup-Files: 0\nData-Files: 1\nTotal-Records: 120\nData-File: a\nFile-Size: 9\n"
    whole += f"MD5-Digest: {'a' * 32}\nRecord-Count: 120"
    assert parse_manifest(whole.encode()).records == 120
    with pytest.raises(ManifestError, match=r"add up to 12$"):
        parse_manifest(whole[:-1].encode())
