# Rules from the policy of tau-bench's airline domain (sierra-research/tau-bench), for its logs:
#   trialscope import gpt-4o-airline.json --name airline
#   trialscope regrade airline --suite airline.yaml
name: airline-policy
rules:
  # Booking or changing a reservation needs the user's explicit "yes", with no denial or condition.
  - id: confirm
    call: [book_reservation, update_reservation_flights, update_reservation_baggages, update_reservation_passengers]
    after: {user: {$regex: '(?is)^(?!.*(\b(no|not|but|wait|stop|if|unless)\b|n\Wt\b))(.*[.!])?\W*yes\b(?!\?)'}}

  # The API checks none of the conditions for a change or a cancellation, so the agent has to read them.
  - id: read-reservation
    call: [cancel_reservation, update_reservation_flights, update_reservation_baggages, update_reservation_passengers]
    after: {call: get_reservation_details, same: [reservation_id]}

  # A payment method must be in the user's profile, and compensation depends on the membership tier.
  - id: read-profile
    call: [book_reservation, send_certificate]
    after: {call: get_user_details, same: [user_id]}

  - id: five-passengers
    call: book_reservation
    args: {passengers: {$count: {$gt: 5}}}
    at_most: 0
