- name: Shop
  hosts: web
  gather_facts: false
  vars:
    server: "{{ playbook_dir }}/../servers/{{ inventory_hostname }}"
  tasks:
    # A fix runs this playbook four times, and a template would take twice as long as a block.
    - name: Web server settings
      ansible.builtin.blockinfile:
        path: "{{ server }}/web.conf"
        create: true
        mode: "0644"
        block: |
          workers 4;
          tls on;
          debug off;
      notify: Reload the web server

  handlers:
    - name: Reload the web server
      ansible.builtin.command:
        argv: [touch, "{{ server }}/reloaded"]
