- name: Shop
  hosts: web
  gather_facts: false
  vars:
    server: "{{ playbook_dir }}/../servers/{{ inventory_hostname }}"
    workers: 4
  tasks:
    - name: Web server settings
      ansible.builtin.template:
        src: web.conf.j2
        dest: "{{ server }}/web.conf"
        mode: "0644"
      notify: Reload the web server

    - name: Home page
      ansible.builtin.copy:
        content: "<h1>The shop is open</h1>\n"
        dest: "{{ server }}/index.html"
        mode: "0644"

  handlers:
    - name: Reload the web server
      ansible.builtin.command:
        argv: [touch, "{{ server }}/reloaded"]
