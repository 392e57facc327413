! Sends, views and copies arrays of ELEMENT, in each rank.
block
  ELEMENT :: values(24), copy(4, 6), single
  ELEMENT, pointer :: rank0, rank1(:), rank2(:, :), rank3(:, :, :), rank4(:, :, :, :)

  values = [(item, item=1, 24)]
  values(24) = huge(values)
  call pair%output%send(values)
  call pair%output%send(reshape(values, [4, 6]))
  call pair%output%send(reshape(values, [2, 3, 4]))
  call pair%output%send(reshape(values, [2, 3, 2, 2]))
  do item = 1, 4
    call pair%input%receive(message)
    call check(message%size() == 24 * storage_size(single) / 8)
    call message%view(rank1)
    call message%view(rank2, [4, 6])
    call message%view(rank3, [2, 3])
    call message%view(rank4, [2, 3, 2, 2])
    call message%copy_to(copy)
    call check(all(rank1 == values) .and. all(rank2 == reshape(values, [4, 6])) .and. all(copy == rank2))
    call check(all(rank3 == reshape(values, [2, 3, 4])) .and. all(rank4 == reshape(values, [2, 3, 2, 2])))
  end do

  call message%fill(pair%transport, values(24))
  call message%view(rank0)
  call message%copy_to(single)
  call check(rank0 == huge(values) .and. single == huge(values))
  kinds_seen = kinds_seen + 1
end block
#undef ELEMENT
