import pytest

from nbmemkit.usercode.masking import masked


@pytest.mark.parametrize(
    "text",
    [
        'xr.open_zarr("s3://b/a", storage_options={"key": "SECRET", "secret": \'SECRET\'})',
        'fs = s3fs.S3FileSystem(key="SECRET", token = f"SECRET")',
        'os.environ["AWS_SECRET_ACCESS_KEY"] = "SECRET"',
        "https://me:SECRET@host/a.nc?X-Amz-Signature=SECRET&sv=1&access_token=SECRET",
        'headers = {"Authorization": "Bearer SECRET"}',
        "%memcluster slurm --env API_TOKEN=SECRET",
        "%env DB_PASSWORD=SECRET",
        'password = "SECRET, cut short …',
        'login("hf_SECRETSECRETSECRETSECRET")',
    ],
)
def test_a_credential_is_hidden(text):
    assert "SECRET" not in masked({"a": [text]})["a"][0].replace("_SECRET_ACCESS", "")


@pytest.mark.parametrize(
    "text", ["sorted(rows, key=len)", 'ds.sel(monkey="a", signal="b")', "https://host/a.nc?time=1", "a @ b"]
)
def test_ordinary_code_stays(text):
    assert masked(text) == text
