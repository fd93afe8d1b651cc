"""The record in etcd that holds what all servers share, in k3s's own format."""

import base64
import ctypes
import hashlib
import json
import secrets

PREFIX = "/bootstrap/"
_NONCE, _TAG = 12, 16
_GET_TAG, _SET_TAG = 0x10, 0x11


def key_of(password):
    return PREFIX + hashlib.sha256(password.encode()).hexdigest()[:12]


def _gcm(password, salt, nonce, data, tag=None):
    """Encrypts, or with a `tag` decrypts. The openssl command has no GCM."""
    crypto = ctypes.CDLL("libcrypto.so.3")
    crypto.EVP_CIPHER_CTX_new.restype = crypto.EVP_aes_256_gcm.restype = ctypes.c_void_p
    context, cipher = ctypes.c_void_p(crypto.EVP_CIPHER_CTX_new()), ctypes.c_void_p(crypto.EVP_aes_256_gcm())
    key = hashlib.pbkdf2_hmac("sha1", password.encode(), salt.encode(), 4096, 32)
    result, length = ctypes.create_string_buffer(len(data)), ctypes.c_int()
    crypto.EVP_CipherInit_ex(context, cipher, None, key, nonce, tag is None)
    crypto.EVP_CipherUpdate(context, result, ctypes.byref(length), data, len(data))
    if tag:
        crypto.EVP_CIPHER_CTX_ctrl(context, _SET_TAG, _TAG, tag)
    assert crypto.EVP_CipherFinal_ex(context, ctypes.create_string_buffer(_TAG), ctypes.byref(length)) == 1
    made = ctypes.create_string_buffer(0 if tag else _TAG)
    if not tag:
        crypto.EVP_CIPHER_CTX_ctrl(context, _GET_TAG, _TAG, made)
    crypto.EVP_CIPHER_CTX_free(context)
    return result.raw + made.raw


def seal(password, files):
    salt, nonce = secrets.token_hex(8), secrets.token_bytes(_NONCE)
    return f"{salt}:{base64.b64encode(nonce + _gcm(password, salt, nonce, json.dumps(files).encode())).decode()}"


def unseal(password, text):
    salt, _, encoded = text.partition(":")
    data = base64.b64decode(encoded)
    return json.loads(_gcm(password, salt, data[:_NONCE], data[_NONCE:-_TAG], data[-_TAG:]))


def in_file(database):
    """The key and the text of the present record, from a member that is not running."""
    data, records, at = database.read_bytes() if database.exists() else b"", [], 0
    while at := data.find(PREFIX.encode(), at) + 1:
        end, fields = at - 1 + len(key_of("")), {}
        name = data[at - 1 : end].decode(errors="replace")
        for tag in (0x10, 0x18, 0x20, 0x2A):
            if data[end] != tag:
                break
            fields[tag], end = _varint(data, end + 1)
        else:
            records.append((fields[0x18], name, data[end : end + fields[0x2A]].decode(errors="replace")))
    return max(records)[1:] if records else (None, None)


def _varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at
