- name: List the hosts, without connecting to any
  hosts: all
  gather_facts: false
  tasks:
    - name: Name it
      ansible.builtin.debug:
        msg: here
