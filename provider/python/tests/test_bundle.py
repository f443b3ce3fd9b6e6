"""The importer of a runner gives the errors that Python and the modules expect of a loader."""

import io
import zipfile

import pytest

from terraform_ansible.host.bundle import BundleImporter


@pytest.fixture
def importer():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("present.py", "answer = 1\n")
    importer = BundleImporter("/modules.zip")
    importer.add(content.getvalue())
    return importer


def test_a_module_that_it_lacks_is_an_import_error(importer):
    assert importer.get_source("present") == "answer = 1\n"
    for get in (importer.get_source, importer.get_code):
        with pytest.raises(ImportError):
            get("__main__")


def test_a_file_that_it_lacks_is_not_found(importer):
    assert importer.get_data("/modules.zip/present.py") == b"answer = 1\n"
    with pytest.raises(FileNotFoundError):
        importer.get_data("/modules.zip/absent.txt")
