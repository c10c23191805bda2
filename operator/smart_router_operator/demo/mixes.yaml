# How often each kind of session occurs. A session is one request of requests.yaml for each turn.
greetings: ["", "", "", "Hi. ", "Hello, ", "Good morning. ", "Hey there! ", "Quick question: "]
closings: ["", "", "", " Thanks.", " Thank you!", " It's urgent.", " Cheers"]

mixes:
  usual:
    - {weight: 40, turns: [track]}
    - {weight: 3, turns: [track, then_express]}
    - {weight: 3, turns: [track, then_reschedule]}
    - {weight: 2, turns: [track, then_human]}
    - {weight: 5, turns: [redirect]}
    - {weight: 3, turns: [reschedule]}
    - {weight: 2, turns: [leave_note]}
    - {weight: 4, turns: [lost]}
    - {weight: 1, turns: [ship_abroad]}
    - {weight: 10, turns: [cancel]}
    - {weight: 3, turns: [change_size]}
    - {weight: 2, turns: [my_orders]}
    - {weight: 1, turns: [my_orders, then_reorder]}
    - {weight: 3, turns: [confirmation]}
    - {weight: 1, turns: [gift_wrap]}
    - {weight: 16, turns: [send_back]}
    - {weight: 3, turns: [send_back, then_pickup]}
    - {weight: 5, turns: [exchange]}
    - {weight: 3, turns: [can_return]}
    - {weight: 8, turns: [return_status]}
    - {weight: 5, turns: [damaged]}
    - {weight: 6, turns: [in_stock]}
    - {weight: 2, turns: [specs, then_cheaper]}
    - {weight: 1, turns: [specs, then_reviews]}
    - {weight: 1, turns: [care]}
    - {weight: 3, turns: [store_hours]}
    - {weight: 1, turns: [store_stock, then_reserve]}
    - {weight: 10, turns: [sign_in]}
    - {weight: 3, turns: [unsubscribe]}
    - {weight: 1, turns: [new_address]}
    - {weight: 1, turns: [leave]}
    - {weight: 3, turns: [points]}
    - {weight: 1, turns: [points, then_redeem]}
    - {weight: 5, turns: [faulty]}
    - {weight: 2, turns: [repair_status]}
    - {weight: 2, turns: [case]}
    - {weight: 2, turns: [case, then_human]}
    - {weight: 4, turns: [charged_twice]}
    - {weight: 4, turns: [refund_status]}
    - {weight: 3, turns: [invoice]}
    - {weight: 2, turns: [promo]}
    - {weight: 2, turns: [gift_card]}
    - {weight: 1, turns: [pause_box]}
    - {weight: 1, turns: [pause_box, then_end_box]}

  # These sessions open as they always did, so no router can see the change in a first message.
  shifted:
    - {weight: 45, turns: [track, then_voucher]}
    - {weight: 5, turns: [track, then_recall]}
    - {weight: 3, turns: [track, then_strike]}
    - {weight: 2, turns: [faulty, then_recall]}
    - {weight: 1, turns: [track]}
    - {weight: 1, turns: [send_back]}
    - {weight: 1, turns: [sign_in]}

  # The same, with two new tools in most sessions. A menu that is filled up to the cache floor may
  # happen to hold one of them.
  disrupted:
    - {weight: 50, turns: [track, then_voucher, then_recall]}
    - {weight: 2, turns: [track, then_strike]}
    - {weight: 2, turns: [faulty, then_recall]}
    - {weight: 1, turns: [send_back]}
    - {weight: 1, turns: [sign_in]}
