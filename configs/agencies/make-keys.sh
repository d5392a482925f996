#!/bin/sh
# Makes the hub's storage key, and a pair of signing keys for each agency. In earnest,
# an agency makes its own pair and hands over only the .pub file.
set -eu
cd "$(dirname "$0")"
umask 077
mkdir keys
sluice key new keys/storage.key
openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out keys/customs.key
openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out keys/tax.key
openssl genpkey -quiet -algorithm ED25519 -out keys/police.key
for agency in customs tax police; do
	openssl pkey -in "keys/$agency.key" -pubout -out "keys/$agency.pub"
done
