environment:
  kind: observed
  database: sqlite:///helpdesk.db
  serve: {command: "python manage.py runserver --noreload ${TRIAL_PORT}", ready: /api/}
  agent_env:
    DATABASE_URL: ${TRIAL_DATABASE_URL}
    HELPDESK_URL: http://127.0.0.1:${TRIAL_PORT}
ignore: ["/helpdesk_ticket/*/modified"]
tasks:
  - id: late-parcel
    prompt: Ticket 1 is about a late parcel. Put it on hold, and leave a note that says why.
    expect:
      /helpdesk_ticket/1/on_hold: true
      /helpdesk_followup: {$added: [{ticket_id: 1}]}
