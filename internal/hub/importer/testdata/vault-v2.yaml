data:
  data:
    PASSWORD: 'pa$word #1 <"é">'
    PORT: 5432
    TLS_KEY: |
      line 1
      line 2
  metadata:
    created_time: "2027-01-02T07:47:57.937626296Z"
    custom_metadata: null
    deletion_time: ""
    destroyed: false
    version: 1
lease_duration: 0
lease_id: ""
mount_type: kv
renewable: false
request_id: e1f8ca34-6943-fc9f-6df8-d58cbfa6938d
warnings: null
