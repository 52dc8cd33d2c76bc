# shellcheck shell=bash
# Makes an authority, ca.pem, and server.pem: a key with its certificate for 127.0.0.1.
request() { openssl req -x509 -newkey rsa:2048 -nodes -days 2 "$@"; }
request -subj /CN=authority -keyout ca.key -out ca.pem
request -subj /CN=server -CA ca.pem -CAkey ca.key -keyout server.key -out server.crt \
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
cat server.key server.crt >server.pem
