- name: See that a list has a key, without connecting to any host
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Find the key
      ansible.builtin.assert:
        that: driftgate_key in lookup('ansible.builtin.vars', driftgate_variable)
