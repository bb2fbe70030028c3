PASSWORD: 'pa$word #1 <"é">'
PORT: 5432
TLS_KEY: |
    line 1
    line 2
