# A worker for the tests, and an execution environment. Its context is `.tools/for-image`.
FROM terraform-ansible-host

COPY . /usr/local/lib/python3.11/dist-packages
RUN cd /usr/local/lib/python3.11/dist-packages \
 && sed -i '1s|.*|#!/usr/bin/python3|' bin/* \
 && mv bin/* /usr/local/bin \
 && python3 -m compileall -q -x ansible_test .
