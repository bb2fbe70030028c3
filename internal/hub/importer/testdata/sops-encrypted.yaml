PASSWORD: ENC[AES256_GCM,data:pi08bjpudrQkOPmkFU4xznE=,iv:VlysjEK9Fz4pViS5pQMQipzAhYPS2tDbP658XDemQyI=,tag:okSs1hF2zWOsHR48fRnrlw==,type:str]
PORT: ENC[AES256_GCM,data:ZTkJXQ==,iv:+BkNi62PHTyfxWPGzGdUhwA5YLzZSPZxxD2Ddoe2k3c=,tag:EuRmIKlG5RsVoccRoO/vrQ==,type:float]
TLS_KEY: ENC[AES256_GCM,data:aPB8SRTVIjMFfxJVCJo=,iv:YWkpZVHoVl3Kg8WeROwSxBG6Dfkzc/6r4ZuYa90NBHM=,tag:vlx5lSKTU1aCz3+pYECmqA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IHNzaC1lZDI1NTE5IHpLTTNPQSBkRFBN
            RG0wNm1kUzlML2pBRm5KUmFMTVRJN0RtNUlLRk02T0k3blBRdkRBCmdqN1BLeWs2
            TmZUTE93QTFnK1JVV2pLeW9PV2IrMHhNMkhWNTBiSm43SVUKLS0tIHlVT1pZd1lL
            TFgxQTd4bkVPL01pK3JOTmtDeWFUbFAvTXZydHU2K09SNFUKyilAlmoDKHHzeA7m
            x0iBcqUGqNW+g/wMEk65K05eqJR3SVIKBGykc0+iTTcjq9t1EVpI3moP2m12VqPX
            GCGuhQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAofdILIR0eDsN0EiInPzMAaHW0UkhMTUPLWh4oNg52F
    lastmodified: "2027-01-02T07:51:08Z"
    mac: ENC[AES256_GCM,data:ETofkz9Efd+D6clNQeQB6XL7lIzZ6n/ZTamB3V4QiG321gU5CI1CTanqAYyPRBF4vacVJNlLX4ARg9Ot8LUvaSm+y+j2wM/THqeW8JdyEngUE3KOCACQa2bnRnCt+PhvDFBtfZrjFzi/6HFCGc5SD04tvh7Qw05xb7Lu2yuiAn8=,iv:NnZ+1IX3l5LlQmxQZh6JNfLa+Du+a3HLyIAOuRx3hNM=,tag:WvujkualCXlIR5aJWYeXnA==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
