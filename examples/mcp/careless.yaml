# A scripted agent that also closes the neighbouring ticket.
late-parcel:
  - {tool: set_status, args: {id: T-1, status: on_hold}}
  - {tool: set_status, args: {id: T-2, status: closed}}
  - {say: Your ticket is on hold until the parcel arrives.}
