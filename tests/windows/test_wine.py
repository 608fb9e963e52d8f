"""The imitation itself must be sound, or the other tests fail at random."""


def test_programs_start_wherever_linux_puts_their_heap(computer):
    """Without its preloader, Wine fails if the heap lies on an address that Windows reserves.

    That is rare, but with a heap of 64 MB it is about one start in 25.
    """
    script = "for /l %n in (1,1,150) do @cmd /c echo started"
    output = computer.run("cmd", "/c", script, MALLOC_TOP_PAD_=str(2**26))[1]
    assert output.splitlines() == ["started"] * 150, "Run: sudo make platform-packages"
